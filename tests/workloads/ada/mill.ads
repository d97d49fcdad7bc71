package Mill is
   procedure Grind (Turns : Natural) with No_Inline;
end Mill;
