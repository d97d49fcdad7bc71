package body Mill is
   procedure Grind (Turns : Natural) is
      Last : Natural with Volatile;
   begin
      for Turn in 1 .. Turns loop
         Last := Turn;
      end loop;
   end Grind;
end Mill;
